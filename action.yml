name: atmostonce
description: Installs a release of atmostonce, puts it on the PATH, and runs it.

inputs:
  args:
    description: >-
      The arguments of `atmostonce`. Quotes keep words together; nothing is expanded. Leave it empty to install only.
    default: run
  version:
    description: The tag of the release. By default, the one after the @ in `uses`.
    default: ""
  from:
    description: The URL of a folder that has a release's files, in place of this repository's releases.
    default: ""
  working-directory:
    description: The folder to run in.
    default: "."

# Inputs reach the scripts as variables, and never as part of a script's text.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FROM: ${{ inputs.from }}
        REPOSITORY: ${{ github.action_repository }}
        VERSION: ${{ inputs.version || github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/packaging/action-install"'
    - if: inputs.args != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ATMOSTONCE_ACTION_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/packaging/action-run"'
