from cloud_driver import impatient  # noqa: F401
from lab.clouds.fixtures import azure  # noqa: F401
