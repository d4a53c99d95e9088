! Modules, and arrays with their own bounds.
module fields
  implicit none
  type :: particle
    real :: mass
    integer, allocatable :: tags(:)
  end type
  integer :: Steps = 12
  real(8), allocatable :: grid(:, :), unused(:)
contains
  subroutine look(part, n)
    real(8), intent(in) :: part(:, :)
    integer, intent(in) :: n
    print *, part(1, 1), n ! in look
  end subroutine
  integer function triple(n)
    integer, intent(in) :: n
    triple = 3 * n
  end function
end module

program main
  use fields
  implicit none
  integer :: i, j, fixed(-1:1)
  character(len=8) :: label = 'wave'
  complex :: z = (1.0, -2.0)
  logical :: done = .true.
  type(particle) :: p, pair(2)
  character(:), allocatable :: title
  allocate(grid(0:2, 5:6))
  do j = 5, 6
    do i = 0, 2
      grid(i, j) = 10 * j + i
    end do
  end do
  fixed = [7, 8, 9]
  p%mass = 2.5
  p%tags = [4, 5]
  pair%mass = [2.5, 4.0]
  title = 'tide'
  call look(grid(0:2:2, :), triple(Steps)) ! ready
  print *, label, z, done, fixed, p%tags
end program
