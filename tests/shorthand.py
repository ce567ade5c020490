"""Short ways to write rows. Several functions in one row compile once, which saves time."""

from tests.harness import Case


def listed(function, *args, **options):
    """A row for a function that takes its arrays as one sequence."""
    return Case(lambda *xs, **how: function(xs, **how), *args, covers=[function], **options)


def each(*functions, args, **options):
    """One row for several functions of the same arguments."""

    def run(*xs, **how):
        return [function(*xs, **how) for function in functions]

    return Case(run, *args, covers=functions, **options)
