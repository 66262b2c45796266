"""Text that means something to a shell, systemd, ssh, Jinja, YAML or a glob."""

import yaml

LINE = """it's "é日本" 100%s %h $HOME $(id) `id` {{ 7*7 }} {% x %} a\\b #;*"""
TEXT = LINE + " ${HOME}\nsecond line"


class Unsafe(str):
    """Written as `!unsafe`, which is how a user tells Ansible that {{ }} is no template."""


yaml.SafeDumper.add_representer(Unsafe, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text), '"'))


def unsafe(value):
    if isinstance(value, dict):
        return {key: unsafe(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unsafe(item) for item in value]
    return Unsafe(value) if isinstance(value, str) else value
