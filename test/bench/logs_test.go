package bench

import (
	"crypto/sha256"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

const (
	mostLoggingMB = 100
	// mostLogSlowdown leaves room for the pipe, and for the upload's share of two cores.
	mostLogSlowdown = 5

	// lastLine makes seq print 1.04 GB.
	lastLine = "115000000"
)

// The job has a secret, so that its output is searched for it.
const gigabyteJob = `
secrets: {TOKEN: token}
run: |
  await() { until [ -e "$HOST/$1" ]; do sleep 0.05; done; }
  TIMEFORMAT=%R LC_ALL=C
  echo $PPID > "$HOST/agent"; await go
  { time seq ` + lastLine + ` > "$TMPDIR/log"; } 2> "$HOST/to-file"; rm "$TMPDIR/log"
  { time seq ` + lastLine + `; } 2> "$HOST/to-log"
  await measured
`

// BenchmarkGigabyteOfLogs prints 1 GB as fast as seq can, once with Storage slow and once with it down.
func BenchmarkGigabyteOfLogs(b *testing.B) {
	for _, fault := range [][]string{{"latency", "50ms"}, {"storage-down"}} {
		b.Run(fault[0], func(b *testing.B) {
			c := harness.New(b)
			c.Env = append(c.Env, "MAYFLY_LOCAL_AGENT="+harness.Binary("mayfly-agent"))
			secret := c.Command(harness.Binary("mayfly"), "local", "secret", "token")
			secret.Stdin = strings.NewReader("not-a-real-token")
			secret.Expect(0)
			c.Submit("loud", gigabyteJob)
			c.AwaitFile("agent", "\n")
			c.Do(append([]string{"local", "fault"}, fault...)...)
			c.Write("go", "")
			c.AwaitFile("to-log", "\n")

			printedAt := time.Now()
			c.Do("local", "fault", "clear", "storage-down")
			c.Until("the last line is stored", func() bool {
				time.Sleep(time.Second) // Each look downloads a chunk.
				return c.Do("logs", "loud", "--tail", "1") == lastLine+"\n"
			})
			lag, peak := time.Since(printedAt), megabytes(b, strings.TrimSpace(c.Read("agent")), "VmHWM")
			c.Write("measured", "")
			require.Empty(b, c.Finish("loud", 0).Attempts[0].Warnings)
			require.Equal(b, digestOf(c.Command("seq", lastLine)), digestOf(c.Command(harness.Binary("mayfly"), "logs", "loud")), "the log is whole")

			seconds := func(name string) float64 {
				value, err := strconv.ParseFloat(strings.TrimSpace(c.Read(name)), 64)
				require.NoError(b, err)
				return value
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(seconds("to-file"), "s-to-a-file")
			b.ReportMetric(seconds("to-log"), "s-to-the-log")
			b.ReportMetric(lag.Seconds(), "s-until-stored")
			b.ReportMetric(peak, "MB-peak")
			require.Less(b, peak, float64(mostLoggingMB))
			require.Less(b, seconds("to-log"), mostLogSlowdown*seconds("to-file"))
		})
	}
}

func digestOf(p *harness.Process) []byte {
	digest := sha256.New()
	p.Stdout = digest
	p.Expect(0)
	return digest.Sum(nil)
}
