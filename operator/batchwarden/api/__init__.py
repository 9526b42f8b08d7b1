"""The resources, as pydantic models: the one source of the CRDs and the field reference."""

from typing import Any

Body = dict[str, Any]
"""A Kubernetes object as JSON, before any model has read it."""

GROUP = "batchwarden.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

JOB_KIND = "BatchJob"
JOB_PLURAL = "batchjobs"
CLASS_KIND = "BatchJobClass"
CLASS_PLURAL = "batchjobclasses"
CRON_KIND = "CronBatchJob"
CRON_PLURAL = "cronbatchjobs"

FINALIZER = f"{GROUP}/stop-batch-job"
CANCEL_ANNOTATION = f"{GROUP}/cancel"

# What a CronBatchJob puts on its BatchJobs.
CRON_LABEL = f"{GROUP}/cronbatchjob"
HELD_ANNOTATION = f"{GROUP}/held"
RECREATED_ANNOTATION = f"{GROUP}/recreated"
SCHEDULED_TIME_ANNOTATION = f"{GROUP}/scheduled-time"
SCHEDULED_TIME_VARIABLE = "SCHEDULED_TIME"
