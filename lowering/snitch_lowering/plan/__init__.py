"""The plan stage: tiles, shares and schedules for each dispatch, left in the IR as attributes."""

from snitch_lowering.plan.divide_dispatches import DivideDispatchesPass
from snitch_lowering.plan.plan_dispatches import PlanDispatchesPass

PASSES = (DivideDispatchesPass(), PlanDispatchesPass())
