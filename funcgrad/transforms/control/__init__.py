"""Loops and branches that compile, and that compose with every transform.

`loops` and `branches` trace the user's functions into programs, `staging` tidies those and makes
the equation, and `running` carries it out when no program is being recorded.
"""

from funcgrad.primitives import control as _primitives
from funcgrad.transforms.control import cond_rules, running, scan_rules, while_reverse, while_rules
from funcgrad.transforms.control.branches import cond, switch
from funcgrad.transforms.control.loop_vjp import staying_whole
from funcgrad.transforms.control.loops import fori_loop, scan, while_loop

__all__ = ["cond", "fori_loop", "scan", "switch", "while_loop"]

_primitives.scan.evaluate = running.evaluation(_primitives.scan)
_primitives.while_loop.evaluate = running.evaluation(_primitives.while_loop)
for _primitive, _forward, _reverse, _batch in (
    (_primitives.scan, scan_rules.forward, scan_rules.reverse, scan_rules.batch),
    (_primitives.while_loop, while_rules.forward, while_reverse.reverse, while_rules.batch),
    (_primitives.cond, cond_rules.forward, cond_rules.reverse, cond_rules.batch),
):
    _primitive.forward, _primitive.batch = _forward, _batch
    _primitive.reverse = staying_whole(_primitive, _reverse)
    _primitive.takes_masks = True
