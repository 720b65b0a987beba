from immuno_cli.cli.inspect import show_model
from immuno_cli.cli.learning import learn, warn_of_settings
from immuno_cli.cli.options import (
    READING,
    SETTINGS,
    DataPaths,
    Options,
    command,
    inputs,
    required,
)


@command(
    "output",
    *SETTINGS,
    *READING,
    "jobs",
    "scheduler",
    formats=("table", "json"),
    helps={"output": "Model file to write."},
)
def train(data: DataPaths, *, options: Options) -> None:
    """Learn from normal rows, and save a model.

    \b
    Examples:
      immuno train healthy.csv -o model.npz
      immuno train log.csv -o model.npz --ignore note --false-alarm-rate 0.001
      immuno train iris.csv -o m.npz --label-column species --normal-label setosa
    """
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.store.models import save_model

    paths, output = inputs(data), required(options, "output")
    refuse_overwriting([output], [*paths, options.get("config")])
    model, _ = learn(paths, options, vetted=True)
    save_model(model, output)
    show_model(model, options.get("format", "table"))
    warn_of_settings(model, options)
