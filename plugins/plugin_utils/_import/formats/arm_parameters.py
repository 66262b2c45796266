"""A parameters file for Ray's Azure Resource Manager template."""

from __future__ import annotations

from typing import Any

from ....module_utils._cloud.spec import MAX_POOL, PUBLIC_KEY
from ....module_utils._core import values
from ....module_utils._core.values import InputError, refuse
from ..._settings import checks
from .. import packages, shell
from ..draft import Draft, Format, Node, checked, read_bounds
from ..on_azure import is_spot, size_keys
from ..report import Item

DEFAULTS = {
    "adminUsername": "ubuntu",
    "publicKey": None,
    "adminPassword": None,
    "headNodeSize": "Standard_D2s_v3",
    "headNodePriority": "Regular",
    "workerNodeSize": "Standard_D2s_v3",
    "workerNodePriority": "Spot",
    "workerInitial": "1",
    "workerMin": "1",
    "workerMax": "1",
    "condaEnv": "py38_tensorflow",
    "PythonPackages": "ray[rllib] gym[atari]",
    "PublicWebUI": "true",
}
# Any template may have the first three.
_TELLING = {name.lower() for name in list(DEFAULTS)[3:]}
LOCATION = "westus2"


def _parameters(file: Item) -> dict[str, Item]:
    """Azure ignores the case of a parameter's name, and its CLI takes the map without the wrapping too."""
    section = file["parameters"] if "parameters" in file.value else file
    file.drop(("$schema", "contentVersion"), "It describes the file itself")
    given = {name.lower(): item for name, item in section.pairs()}
    if not _TELLING & set(given):
        raise InputError(
            "These are parameters for another ARM template. Ray's has headNodeSize, workerMax and the like."
        )
    found = {}
    for name, default in DEFAULTS.items():
        item = given.get(name.lower(), section[name])
        if isinstance(item.value, dict):
            item["reference"].dropped("rayfleet does not read Key Vault", warn=name != "adminPassword")
            item["metadata"].dropped("It is only a note")
            item = item["value"]
        found[name] = item if item.value == "" and name == "PythonPackages" else item.otherwise(default)
    return found


def _pool(given: dict[str, Item]) -> Node:
    items = [given[f"worker{name}"] for name in ("Min", "Initial", "Max")]
    counts = read_bounds(items, MAX_POOL, "workerMax", ". The pool follows Ray's demand, not the CPU load")
    size = size_keys(given["workerNodeSize"])
    return Node({**size, "spot": is_spot(given["workerNodePriority"]), **counts})


def _software(given: dict[str, Item], variables: dict[str, Any]) -> None:
    env = given["condaEnv"]
    variables["ray_conda_env"] = env.take(lambda path, text: checked("ray_conda_env", path, text), "ray_conda_env")
    packages.warn_of_old_python(env.text(), env)
    listed = given["PythonPackages"]
    words = shell.words_of(listed.path, " ".join(listed.text().split()))
    if any(word.startswith("-") for word in words):
        raise InputError(f"{listed.path} holds an option of pip. Leave only packages, and set ray_pip_index_url later.")
    for word in checks.packages(listed.path, words):
        if packages.is_ray(word) and not (word.endswith("]") and packages.name_of(word)):
            packages.add_ray(word, listed, variables)
        elif packages.name_of(word) or "://" in word:
            packages.add(word, variables)
        else:
            raise refuse(listed.path, word, "Give packages as pip takes them, with spaces between")
    if "ray_pip_packages" in variables:
        listed.kept(f"ray_pip_packages: {', '.join(variables['ray_pip_packages'])}")


def _access(given: dict[str, Item], draft: Draft) -> None:
    user = given["adminUsername"].take(checks.USER.parse, "ssh.user and ray_user")
    draft.section("ssh")["user"] = draft.vars["ray_user"] = user
    key = given["publicKey"]
    try:
        draft.section("ssh")["public_keys"] = [PUBLIC_KEY.parse(key.path, key.text())]
        key.kept("ssh.public_keys")
    except InputError:
        key.dropped("It is no SSH public key. Your own key is used", warn=True)
    given["adminPassword"].dropped("The password is not written out. SSH takes keys only, and JupyterLab has a token")
    public = given["PublicWebUI"]
    draft.vars["ray_jupyter"] = True
    if public.parse(values.flag):
        draft.vars["ray_jupyter_public"] = True
        public.changed("ray_jupyter_public: true. The dashboard stays private, behind `connect`; no TensorBoard runs")
        public.warn("a public JupyterLab needs a certificate and allowed addresses. Or unset it, and use `connect`")
    else:
        public.kept("JupyterLab and the dashboard are behind `connect`")


def _convert(file: Item) -> dict[str, Any]:
    given = _parameters(file)
    draft = Draft({"name": "ray", "location": LOCATION, "image": "dsvm"})
    unstated = Item(file.report, {"location": "", "image": ""}, ("(template)",), inherited=True)
    unstated["location"].changed(f"The file names no region, so location is {LOCATION}. Set your own", warn=True)
    unstated["image"].changed("image: dsvm, the Data Science VM on Ubuntu 22.04 in place of 18.04")
    draft.head.keys.update(size_keys(given["headNodeSize"]))
    if is_spot(given["headNodePriority"]):
        draft.head.keys["spot"] = True
        given["headNodePriority"].warn("the head is a Spot VM, and its loss ends every job. Remove spot from head")
    draft.pools["workers"] = _pool(given)
    _software(given, draft.vars)
    _access(given, draft)
    return draft.cluster_file("azure")


def _recognises(content: dict[str, Any]) -> bool:
    wrapped = "parameters" in content and set(content) <= {"$schema", "contentVersion", "parameters"}
    return wrapped or any(key.lower() in _TELLING and value for key, value in content.items())


FORMATS = (Format("an ARM parameters file", ("contentVersion", "parameters", *DEFAULTS), _recognises, _convert),)
