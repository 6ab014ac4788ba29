# For `promtool test rules`. A case without exp_alerts expects silence.
rule_files: [../../k8s/kni/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one server loses its release, and then the other
    interval: 1m
    input_series:
      - {series: 'kni_ready{job="kni", instance="a"}', values: 0x30}
      - {series: 'kni_ready{job="kni", instance="b"}', values: 1x19 0x10}
      - {series: 'up{job="kni", instance="c"}', values: 0x30}
      - {series: 'up{job="another", instance="d"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: KniServerNotReady}
      - eval_time: 15m
        alertname: KniServerNotReady
        exp_alerts:
          - exp_labels: {job: kni, instance: a, severity: warning}
            exp_annotations: {summary: a is unreachable or has loaded no release.}
          - exp_labels: {job: kni, instance: c, severity: warning}
            exp_annotations: {summary: c is unreachable or has loaded no release.}
      - {eval_time: 15m, alertname: KniDown}
      - eval_time: 25m
        alertname: KniDown
        exp_alerts: &down
          - exp_labels: {job: kni, severity: critical}
            exp_annotations: {summary: No server has a release to answer from.}
      # By now there is no server left to scrape.
      - {eval_time: 45m, alertname: KniDown, exp_alerts: *down}

  - name: Redis restarts, and later stays down
    interval: 1m
    input_series:
      - {series: 'kni_store_healthy{job="kni"}', values: 1 0 0 1 1 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: KniStoreUnhealthy}
      - eval_time: 8m
        alertname: KniStoreUnhealthy
        exp_alerts:
          - exp_labels: {job: kni, severity: critical}
            exp_annotations:
              summary: The store is unreachable, full, has lost data or may evict. /readyz says which.

  - name: probes and bad requests are not failures
    interval: 1m
    input_series:
      - {series: 'kni_request_seconds_count{job="kni", route="/score", status="200"}', values: 0+70x40}
      - {series: 'kni_request_seconds_count{job="kni", route="/score", status="422"}', values: 0+20x40}
      - {series: 'kni_request_seconds_count{job="kni", route="/readyz", status="503"}', values: 0+50x40}
      - {series: 'kni_request_seconds_count{job="kni", route="/score", status="503"}', values: 0x19 0+10x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: KniErrors}
      - eval_time: 40m
        alertname: KniErrors
        exp_alerts:
          - exp_labels: {job: kni, severity: critical}
            exp_annotations: {summary: 10% of requests fail.}

  - name: a tenth of the requests and of the reads turn slow
    interval: 1m
    input_series:
      - series: 'kni_request_seconds_bucket{job="kni", route="/recommend/{user}", status="200", le="0.25"}'
        values: 0+100x20 2090+90x20
      - series: 'kni_request_seconds_bucket{job="kni", route="/recommend/{user}", status="200", le="0.5"}'
        values: 0+100x40
      - series: 'kni_request_seconds_bucket{job="kni", route="/recommend/{user}", status="200", le="+Inf"}'
        values: 0+100x40
      - {series: 'kni_store_seconds_bucket{job="kni", le="0.05"}', values: 0+100x20 2090+90x20}
      - {series: 'kni_store_seconds_bucket{job="kni", le="0.1"}', values: 0+100x40}
      - {series: 'kni_store_seconds_bucket{job="kni", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: KniSlow}
      - {eval_time: 20m, alertname: KniStoreSlow}
      - eval_time: 40m
        alertname: KniSlow
        exp_alerts:
          - exp_labels: {job: kni, severity: warning}
            exp_annotations: {summary: One recommendation in a hundred takes over 250 ms.}
      - eval_time: 40m
        alertname: KniStoreSlow
        exp_alerts:
          - exp_labels: {job: kni, severity: warning}
            exp_annotations: {summary: One read of the store in a hundred takes over 50 ms.}

  - name: three stores, of which one fills slowly, one fast, and one is full
    interval: 5m
    input_series:
      - {series: 'kni_store_free_bytes{job="kni", namespace="slow"}', values: 900000000-500000x300}
      - {series: 'kni_store_free_bytes{job="kni", namespace="fast"}', values: 900000000-1500000x300}
      - {series: 'kni_store_free_bytes{job="kni", namespace="full"}', values: 1000000x300}
    alert_rule_test:
      - {eval_time: 20m, alertname: KniStoreFilling}
      - eval_time: 25h
        alertname: KniStoreFilling
        exp_alerts:
          - exp_labels: {job: kni, namespace: fast, severity: warning}
            exp_annotations: &filling
              summary: The store is nearly full, or will be in two days at the last day's pace.
          - exp_labels: {job: kni, namespace: full, severity: warning}
            exp_annotations: *filling

  - name: users turn unknown, while a quiet install has too few to tell
    interval: 1m
    input_series:
      - {series: 'kni_recommendations_total{job="kni", source="personal"}', values: 0+20x150}
      - {series: 'kni_recommendations_total{job="kni", source="popular"}', values: 0+5x60 380+80x90}
      - {series: 'kni_recommendations_total{job="kni", namespace="quiet", source="popular"}', values: 0+1x150}
    alert_rule_test:
      - {eval_time: 60m, alertname: KniMostlyPopular}
      - eval_time: 140m
        alertname: KniMostlyPopular
        exp_alerts:
          - exp_labels: {job: kni, severity: warning}
            exp_annotations: {summary: "80% of lists are popular items, not personal ones."}

  - name: the live release passes eight days, beside a fresh canary
    interval: 1m
    input_series:
      - {series: 'kni_release_age_seconds{job="kni", role="live", release="a"}', values: 687600+60x100}
      - {series: 'kni_release_age_seconds{job="kni", role="canary", release="b"}', values: 0+60x100}
    alert_rule_test:
      - {eval_time: 60m, alertname: KniReleaseStale}
      - {eval_time: 60m, alertname: KniReleasesDiffer}
      - eval_time: 100m
        alertname: KniReleaseStale
        exp_alerts:
          - exp_labels: {job: kni, severity: warning}
            exp_annotations: {summary: The live release was trained more than eight days ago.}

  - name: one server stays on the old release
    interval: 1m
    input_series:
      - {series: 'kni_release_age_seconds{job="kni", instance="a", role="live", release="a"}', values: 9x15}
      - {series: 'kni_release_age_seconds{job="kni", instance="b", role="live", release="b"}', values: 1x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: KniReleasesDiffer
        exp_alerts:
          - exp_labels: {job: kni, severity: warning}
            exp_annotations: {summary: The servers disagree on which release is live.}

  - name: a canary that is clearly behind after an hour, and one whose interval stays wide
    interval: 1m
    input_series:
      - {series: 'kni_canary_lift{job="kni", namespace="bad", release="b", bound="high"}', values: 0.1x59 -0.3x60}
      - {series: 'kni_canary_lift{job="kni", namespace="unsure", release="b", bound="estimate"}', values: -0.4x120}
      - {series: 'kni_canary_lift{job="kni", namespace="unsure", release="b", bound="high"}', values: -0.02x120}
    alert_rule_test:
      - {eval_time: 75m, alertname: KniCanaryBehind}
      - eval_time: 120m
        alertname: KniCanaryBehind
        exp_alerts:
          - exp_labels: {job: kni, namespace: bad, release: b, severity: warning}
            exp_annotations: {summary: The canary's click rate is clearly over 10% below the live release's.}

  - name: clicks come as predicted for eight hours, and then impressions stop being sent
    interval: 1m
    input_series:
      - {series: 'kni_predicted_clicks_total{job="kni", release="a"}', values: 0+2x900}
      - {series: 'kni_observed_clicks_total{job="kni", release="a"}', values: 0+2.2x480 1066+10x419}
    alert_rule_test:
      - {eval_time: 8h, alertname: KniMiscalibrated}
      - eval_time: 11h
        alertname: KniMiscalibrated
        exp_alerts:
          - exp_labels: {job: kni, severity: warning}
            exp_annotations:
              summary: Observed and predicted click rates differ by a factor of more than 1.3.
