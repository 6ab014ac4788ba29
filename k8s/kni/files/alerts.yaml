# For a Prometheus that scrapes the servers as the job kni. The chart puts in its own job's name.
# docs/operations.md says what to do about each alert.
groups:
  - name: kni
    rules:
      - alert: KniDown
        expr: |
          max by (namespace, job) (kni_ready{job="kni"}) == 0 or absent(kni_ready{job="kni"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server has a release to answer from.

      - alert: KniStoreUnhealthy
        expr: |
          min by (namespace, job) (kni_store_healthy{job="kni"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store is unreachable, full, has lost data or may evict. /readyz says which.

      - alert: KniErrors
        expr: |
          sum by (namespace, job) (
            rate(kni_request_seconds_count{job="kni", route!~"/healthz|/readyz|/metrics", status=~"5.."}[5m])
          )
          / sum by (namespace, job) (
            rate(kni_request_seconds_count{job="kni", route!~"/healthz|/readyz|/metrics"}[5m])
          ) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail."

      - alert: KniServerNotReady
        expr: |
          kni_ready{job="kni"} == 0 or up{job="kni"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is unreachable or has loaded no release."

      - alert: KniSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (
            rate(kni_request_seconds_bucket{job="kni", route="/recommend/{user}", status="200"}[5m])
          )) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One recommendation in a hundred takes over 250 ms.

      - alert: KniStoreSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (
            rate(kni_store_seconds_bucket{job="kni"}[5m])
          )) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One read of the store in a hundred takes over 50 ms.

      # The pace is taken over a whole day, in which a nightly publish and its prune cancel out.
      - alert: KniStoreFilling
        expr: |
          min by (namespace, job) (kni_store_free_bytes{job="kni"}) < 32 * 2^20
          or min by (namespace, job) (kni_store_free_bytes{job="kni"})
          < 2 / 3 * min by (namespace, job) (kni_store_free_bytes{job="kni"} offset 1d)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The store is nearly full, or will be in two days at the last day's pace.

      - alert: KniMostlyPopular
        expr: |
          sum by (namespace, job) (rate(kni_recommendations_total{job="kni", source="popular"}[30m]))
          / sum by (namespace, job) (rate(kni_recommendations_total{job="kni", source!="similar"}[30m])) > 0.5
          and sum by (namespace, job) (increase(kni_recommendations_total{job="kni", source!="similar"}[30m])) > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of lists are popular items, not personal ones."

      - alert: KniReleaseStale
        expr: |
          min by (namespace, job) (kni_release_age_seconds{job="kni", role="live"}) > 8 * 86400
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The live release was trained more than eight days ago.

      - alert: KniReleasesDiffer
        expr: |
          count by (namespace, job) (
            count by (namespace, job, release) (kni_release_age_seconds{job="kni", role="live"})
          ) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The servers disagree on which release is live.

      # From 200 expected clicks on, a miss of this size is far beyond chance. ln(1.3) is 0.2624.
      - alert: KniMiscalibrated
        expr: |
          abs(ln(
            sum by (namespace, job) (increase(kni_observed_clicks_total{job="kni"}[6h]))
            / (sum by (namespace, job) (increase(kni_predicted_clicks_total{job="kni"}[6h])) >= 200)
          )) > 0.2624
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Observed and predicted click rates differ by a factor of more than 1.3.

      # This is the interval of `kni releases compare`. An alert looks at it all the time, which
      # would turn chance dips into false alarms, so the whole of it must be 10% behind.
      - alert: KniCanaryBehind
        expr: |
          max by (namespace, job, release) (kni_canary_lift{job="kni", bound="high"}) < -0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The canary's click rate is clearly over 10% below the live release's.
