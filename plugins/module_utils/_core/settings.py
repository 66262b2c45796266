# Made by `make generate` from the files in plugins/.
"""The parsed settings. Their keys and types are in settings.pyi, which no host has to compile."""

by_name = dict
GitRepo = dict
CloudDisks = dict
CondaFile = dict
Project = dict
LayoutSettings = dict
PortSettings = dict
ClusterSettings = dict
DriverSettings = dict
EnvSettings = dict
CodeSettings = dict
NodeSettings = dict
EvictionSettings = dict
ScalingSettings = dict
RunSettings = dict
JupyterSettings = dict
MonitoringSettings = dict
SlurmSettings = dict
ImageSettings = dict
Settings = dict
SettingsWithSecrets = dict
AutoscalerSettings = dict
