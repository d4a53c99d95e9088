! Modules, recursion and array statements, to step through.
module work
contains
  recursive function fact(n) result(r)
    integer, intent(in) :: n
    integer :: r
    if (n <= 1) then
      r = 1
    else
      r = n * fact(n - 1)
    end if
  end function
  subroutine scale(a, k)
    real, intent(inout) :: a(:)
    integer, intent(in) :: k
    integer :: i
    do i = 1, size(a)
      a(i) = a(i) * k
    end do
  end subroutine
end module
program walk
  use work
  real :: a(3)
  integer :: k
  a = 1.5
  k = fact(command_argument_count() + 3)
  call scale(a, k)
  a = a + sum(a)
  print *, a
end program
