"""What was asked, parsed once. These modules import no numerical library, so that `--help` stays quick."""
