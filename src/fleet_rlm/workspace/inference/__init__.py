"""Works out from a repository's files which projects it holds, and how each is installed and tested."""
