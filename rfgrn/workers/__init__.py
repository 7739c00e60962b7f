"""Independent tasks, run on this machine's cores or on a Dask cluster, and never twice."""

from rfgrn.workers.pool import LOCAL, Store, Workers

__all__ = ["LOCAL", "Store", "Workers"]
