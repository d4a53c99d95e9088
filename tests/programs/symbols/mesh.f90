module mesh
contains
  subroutine pull(a, n)
    integer :: n, i
    real :: a(n)
    do i = 1, n
      a(i) = a(i) + i
    end do
    print *, a(n)
  end subroutine
end module

program solver
  use mesh
  real :: a(100)
  a = 1
  call pull(a, command_argument_count() + 50)
end program
