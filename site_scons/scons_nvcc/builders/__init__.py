"""Objects and images in SCons: declare, scan, run, record. Features import only what is listed here."""

from .action import JobAction, action_signature, action_status, rebuild_next_time
from .declare import guard_output
from .failed_image import failure_in
from .images import checked_in_ptx, declare_images
from .outputs import ScannedJob, guard_value, guarded_outputs, job_of, last_record, record_if_current
from .scanner import find_node, read_source
from .sources import OtherCompiler, cuda_sources
from .step import FunctionStep

__all__ = [
    "JobAction",
    "OtherCompiler",
    "ScannedJob",
    "FunctionStep",
    "action_signature",
    "action_status",
    "checked_in_ptx",
    "cuda_sources",
    "declare_images",
    "failure_in",
    "find_node",
    "guard_output",
    "guard_value",
    "guarded_outputs",
    "job_of",
    "last_record",
    "read_source",
    "rebuild_next_time",
    "record_if_current",
]
