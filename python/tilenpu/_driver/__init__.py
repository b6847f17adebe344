"""The pass driver: defines passes in Python, and runs them in any mix with MLIR's own."""

from tilenpu._driver.passes import Pass, option
from tilenpu._driver.remarks import collect_remarks, remark
from tilenpu._driver.runner import Step, run_pipeline, verify

__all__ = ["Pass", "Step", "collect_remarks", "option", "remark", "run_pipeline", "verify"]
