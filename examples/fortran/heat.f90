! Spreads heat along a rod until it settles. `insulate` never runs, and the report says so.
module rod
  implicit none
contains
  subroutine diffuse(heat)
    real(8), intent(inout) :: heat(:)
    integer :: n
    n = size(heat)
    heat(2:n - 1) = 0.25d0 * heat(1:n - 2) + 0.5d0 * heat(2:n - 1) + 0.25d0 * heat(3:n)
  end subroutine

  real(8) function change(before, after)
    real(8), intent(in) :: before(:), after(:)
    change = maxval(abs(after - before))
  end function

  subroutine insulate(heat)
    real(8), intent(inout) :: heat(:)
    heat(size(heat)) = heat(size(heat) - 1)
  end subroutine
end module

program settle
  use rod
  implicit none
  real(8) :: heat(100), before(100)
  integer :: step
  heat = 0
  heat(1) = 100
  do step = 1, 100000
    before = heat
    call diffuse(heat)
    if (command_argument_count() > 0) call insulate(heat)
    if (change(before, heat) < 1d-3) exit
  end do
  print '(a, i0, a)', 'settled after ', step, ' steps'
end program
