"""The pass driver: defines passes in Python, and runs them in any mix with MLIR's own."""

from tilenpu._driver.passes import AliasAware, Pass, Pipeline, option
from tilenpu._driver.remarks import collect_remarks, remark
from tilenpu._driver.runner import run_pipeline, verify
from tilenpu._driver.steps import Step

__all__ = [
    "AliasAware",
    "Pass",
    "Pipeline",
    "Step",
    "collect_remarks",
    "option",
    "remark",
    "run_pipeline",
    "verify",
]
