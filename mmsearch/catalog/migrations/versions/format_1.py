"""Format 1, where the migrations start. A new catalogue is made from tables.py."""

revision = "1"
down_revision = None
