"""Stand-ins for the clouds' APIs. They follow the vendors' specifications and import no product code."""
