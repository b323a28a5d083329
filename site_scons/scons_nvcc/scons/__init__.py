"""All that knows the insides of SCons: its types, our patches of it, and the state of one run."""
