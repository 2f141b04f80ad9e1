# A tag such as v0.1.0 publishes binaries, the Python wheel, the chart and the image.
# It needs the variables REGISTRY and IMAGE, and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: { image: "rust:1.100-trixie", options: --privileged }
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$PWD" && apt-get update && apt-get install --yes python3
      - run: test "v$(cargo pkgid | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: .ci/run

  binaries:
    needs: checks
    strategy:
      matrix:
        # The oldest Linux on offer, so that the binary runs on most.
        machine: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal && cargo +1.100 build --release --locked
      - run: deploy/archive.sh target/release/muster dist
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.machine }}", path: dist }

  images:
    needs: checks
    strategy:
      matrix:
        include: [{ machine: ubuntu-24.04, arch: amd64 }, { machine: ubuntu-24.04-arm, arch: arm64 }]
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v5
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - env: { IMAGE: "${{ vars.IMAGE }}", ARCH: "${{ matrix.arch }}" }
        run: docker build --push -f deploy/image/Dockerfile -t "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH" .

  publish:
    needs: [binaries, images]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { path: dist, merge-multiple: true }
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - env: { IMAGE: "${{ vars.IMAGE }}", GH_TOKEN: "${{ github.token }}" }
        run: |
          image=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
          python3 -m pip wheel --no-deps --wheel-dir dist ./sdk/python
          sed -i "s|^image: .*|image: $image|" deploy/helm/values.yaml
          helm package deploy/helm --destination dist
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/*
