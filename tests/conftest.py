import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
