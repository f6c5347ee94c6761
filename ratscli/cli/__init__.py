"""The `rats` command. Only click is imported until a command runs."""

import click

from ratscli.cli.commands import (
    batch,
    check,
    compare,
    contrast,
    doctor,
    export,
    fit,
    plot,
    power,
    predict,
    report,
    setup,
    show,
    simulate,
    variants,
)
from ratscli.cli.running import RatsGroup
from ratscli.common.version import __version__


@click.group(cls=RatsGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rats")
def main() -> None:
    """Bayesian growth curves on Stan, from a spreadsheet to a treatment effect.

    \b
      rats fit --variant birats-mvn
      rats fit weights.xlsx --group diet --control chow

    Exit status: 0 good; 1 the toolchain or the system failed; 2 bad usage or input; 3 the
    diagnostics say not to trust the table; 4 --strict found a caveat.
    """


# In the order in which --help lists them.
for command in (
    fit.fit, check.check, variants.variants, compare.compare,
    show.show, contrast.contrast, predict.predict, plot.plot, report.report,
    simulate.simulate, power.power, batch.batch, export.export,
    setup.setup, doctor.doctor,
):  # fmt: skip
    main.add_command(command)
