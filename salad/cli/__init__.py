"""The command line. Modules here import the rest of Salad only inside their commands."""
