"""Write the files that conda installs from: environment.yml and conda-lock.yml."""
