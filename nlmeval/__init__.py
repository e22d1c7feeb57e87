"""External evaluation and minimal updating of population PK models."""

__version__ = "0.1.0"
