"""The command line: options, display and one short file a command."""
