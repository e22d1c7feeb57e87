# Copy to .github/workflows/. The job fails if a criterion in plan.yaml fails or is inconclusive.
name: external evaluation
on: [push]
jobs:
  evaluate:
    runs-on: ubuntu-latest
    env:
      NLMEVAL_CACHE: ${{ github.workspace }}/.nlmeval-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: .nlmeval-cache
          key: nlmeval-${{ runner.os }}-${{ github.run_id }}
          restore-keys: nlmeval-${{ runner.os }}-
      - run: pip install --requirement requirements.txt # with a line `nlmeval @ git+URL@COMMIT`
      - run: nlmeval run plan.yaml --no-individuals --junit results/criteria.xml --out results/report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evaluation
          path: results
