"""numaward. The public Python surface is `numaward.client` and `numaward.v1`; everything else is private."""

__version__ = "0.1.0"
