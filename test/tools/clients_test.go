//go:build tools

package tools

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

func TestCurlIsAFullClient(t *testing.T) {
	t.Parallel()
	for driver := range harness.Drivers {
		t.Run(driver, func(t *testing.T) {
			c := harness.New(t).DrivenBy(driver)
			result := shell(c, `
api() { curl --silent --fail --header "Authorization: Bearer $MAYFLY_LOCAL_TOKEN" "$MAYFLY_LOCAL_ENDPOINT$1" "${@:2}"; }
data=$(printf '{"id": "by-curl", "run": "echo ran >> %s/trace"}' "$PWD" | base64 -w0)
for copy in 1 2 3 4 5 6 7 8 9 10; do
  api "/v1/projects/$MAYFLY_PROJECT/topics/$MAYFLY_SUBMIT_TOPIC:publish" --json "{\"messages\": [{\"data\": \"$data\"}]}" > "reply-$copy" &
done
wait
until api "/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o/results%2Fby-curl.json?alt=media"; do sleep 0.1; done`)

			assert.Equal(t, []string{"succeeded"}, harness.Decode[harness.Status](t, result).Outcomes())
			assert.Equal(t, "10\n", shell(c, `grep -l messageIds reply-* | wc -l`))
			assert.Equal(t, "ran\n", c.Read("trace"))
			assert.Equal(t, 1, c.API().VMsRequested())
			assert.Empty(t, c.Resources())
		})
	}
}

func TestGcloudIsAFullClient(t *testing.T) {
	t.Parallel()
	for driver := range harness.Drivers {
		t.Run(driver, func(t *testing.T) {
			c := harness.New(t).DrivenBy(driver)
			c.Write("code/train.sh", `
[ "$TOKEN" = from-gcloud ]
if [ "$MAYFLY_ATTEMPT" = 1 ]; then echo started > "$HOST/trace"; sleep 600; fi
cp big "$MAYFLY_OUTPUT_DIR/"`)
			shell(c, `
tar -czf code.tar.gz -C code .
head -c 20000000 /dev/urandom > big
env CLOUDSDK_STORAGE_PARALLEL_COMPOSITE_UPLOAD_{ENABLED=true,THRESHOLD=10M,COMPONENT_SIZE=5M} gcloud storage cp code.tar.gz big "gs://$MAYFLY_DATA_BUCKET/mine/"
printf from-gcloud | gcloud secrets create token --data-file=-
gcloud pubsub topics publish "$MAYFLY_SUBMIT_TOPIC" --message "
id: by-gcloud
workdir: gs://$MAYFLY_DATA_BUCKET/mine/code.tar.gz
inputs: {big: gs://$MAYFLY_DATA_BUCKET/mine/big}
secrets: {TOKEN: token}
env: {HOST: $PWD}
run: sh -e train.sh"`)
			c.AwaitFile("trace", "started")
			result := shell(c, `
read -r name zone < <(gcloud compute instances list --format='value(name,zone)')
gcloud compute instances simulate-maintenance-event "$name" --zone "$zone" --async >&2
until gcloud storage cat "gs://$MAYFLY_CONTROL_BUCKET/results/by-gcloud.json"; do sleep 0.1; done`)

			status := harness.Decode[harness.Status](t, result)
			assert.Equal(t, []string{"preempted", "succeeded"}, status.Outcomes())
			assert.Empty(t, shell(c, `
[ "$(gcloud storage objects describe '`+status.Artifacts+`big' --format='value(component_count)')" = 3 ]
gcloud storage cp '`+status.Artifacts+`big' copy
cmp big copy
gcloud compute instances list --format='value(name)'
gcloud compute disks list --format='value(name)'`))
		})
	}
}
