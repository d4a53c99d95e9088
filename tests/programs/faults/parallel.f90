! A gather from one column, in a parallel loop that knows its indices only by their address.
module columns
  real(8), allocatable :: table(:, :)
contains
  subroutine look_up(picks, found)
    integer :: picks(:)
    real(8) :: found(:)
    !$omp parallel do simd num_threads(2)
    do i = 1, size(picks)
      found(i) = table(picks(i), 2)
    end do
  end subroutine
end module

program main
  use columns
  integer :: picks(64)
  real(8) :: found(64)
  allocate(table(10, 2))
  table = 1
  picks = 3
  picks(43) = 800000000
  call look_up(picks, found)
  print *, found(1)
end program
