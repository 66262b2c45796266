from package_site import site  # noqa: F401
