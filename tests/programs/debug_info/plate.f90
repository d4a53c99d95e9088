module plates
  implicit none
  type plate
    integer :: width
    integer :: height
  end type
  integer, volatile :: observed = 5
contains
  subroutine observe(amount)
    integer, intent(in) :: amount
    observed = amount
  end subroutine

  subroutine measure(piece, factor)
    type(plate), intent(in) :: piece
    integer, intent(in) :: factor
    integer :: wide
    wide = piece%width * factor
    call observe(wide) ! in measure
    observed = wide + piece%height
  end subroutine
end module

program main
  use plates
  type(plate) :: sheet
  sheet = plate(6, 7)
  call measure(sheet, 3 + command_argument_count())
end program
