# Builds a wheel and an archive for each architecture, tries them as a user would, and on a tag drafts a release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      # The clock's library is loaded into users' programs, so it too must be built against the old glibc.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.arch }}
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --locked --out wheels
      - name: Make the archive
        run: mkdir dist && cp wheels/*.whl dist && packaging/archive dist/*.whl dist
      - name: Try the wheel
        run: scripts/check-install dist/*.whl
      - name: Try the archive, through the action
        uses: ./
        with:
          from: file://${{ github.workspace }}/dist
          args: run --faults drop-reply -- sh -c "atmostonce effect charge"
      - uses: actions/upload-artifact@v4
        with: { name: "dist-${{ matrix.arch }}", path: dist }

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          rust-toolchain: "1.95"
          args: --out dist
      - uses: actions/upload-artifact@v4
        with: { name: dist-source, path: dist }

  release:
    if: github.ref_type == 'tag'
    needs: [build, source]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v4
        with: { pattern: "dist-*", path: dist, merge-multiple: true }
      - name: Check that the tag is the version that was built
        run: test -f "dist/atmostonce-${TAG#v}.tar.gz"
      - run: gh release create "$TAG" --draft --verify-tag --title "$TAG" --notes "See CHANGELOG.md." dist/*
