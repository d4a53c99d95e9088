! Prints expressions with the values that gfortran gives them.
module shapes
  implicit none
  integer :: original = 11
  type :: base
    integer :: id = 1
    character(:), allocatable :: label
  end type
  type, extends(base) :: child
    integer :: extra = 2
  end type
contains
  integer function mixed(by_value, by_address, whole)
    real, value :: by_value
    integer, intent(in) :: by_address
    integer, value :: whole
    mixed = int(10 * by_value) + 100 * by_address + 1000 * whole
  end function
  subroutine truth(text, holds)
    character(*) :: text
    logical :: holds
    print '(3a)', text, ' => ', merge('.TRUE. ', '.FALSE.', holds)
  end subroutine
  subroutine number(text, n)
    character(*) :: text
    integer :: n
    print '(2a, i0)', text, ' => ', n
  end subroutine
  subroutine visit(turn, pointed)
    integer :: turn
    integer, pointer :: pointed
    original = turn + pointed ! in visit
  end subroutine
end module

program main
  use shapes, renamed => original
  implicit none
  integer, target :: i, turn
  integer, pointer :: to_i, to_nothing
  integer, allocatable :: empty(:)
  logical :: yes, no, flags(3)
  complex :: z
  type(child) :: extended
  class(base), allocatable :: any_kind, unset
  i = -7; to_i => i; to_nothing => null(); z = (3, 4)
  yes = .true.; no = .false.; flags = [.true., .false., .true.]
  allocate(empty(5:2)); allocate(child :: any_kind)
  extended%label = 'dyn'
  call truth('.not. i > 0', .not. i > 0) ! ready
  call truth('.not. no .and. no', .not. no .and. no)
  call truth('no .eqv. no .or. yes', no .eqv. no .or. yes)
  call truth('yes .neqv. i > 0', yes .neqv. i > 0)
  call number('count(flags .eqv. no)', count(flags .eqv. no))
  call number('-2 ** 2 - i * 2', -2 ** 2 - i * 2)
  call truth('z / (0, 1) == (4, -3)', z / (0, 1) == (4, -3))
  call truth('abs(z) == 5', abs(z) == 5)
  call truth('mod(-5.5, 2.0) == -1.5', mod(-5.5, 2.0) == -1.5)
  call number('mixed(1.5, 2, 3)', mixed(1.5, 2, 3))
  call number('mixed(1.5, to_i, to_i)', mixed(1.5, to_i, to_i))
  call number('to_i + 1', to_i + 1)
  call truth('to_i > 3', to_i > 3)
  call truth('associated(to_i)', associated(to_i))
  call truth('associated(to_nothing)', associated(to_nothing))
  call truth('allocated(unset)', allocated(unset))
  call truth('extended%label == "dyn"', extended%label == "dyn")
  call number('any_kind%id + extended%id', any_kind%id + extended%id)
  call number('lbound(empty, 1)', lbound(empty, 1))
  call number('ubound(empty, 1)', ubound(empty, 1))
  call number('renamed', renamed)
  to_i => turn
  do turn = 1, 2000
    call visit(turn, to_i)
  end do
end program
