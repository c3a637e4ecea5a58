//go:build tools

package tools

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// browser is headless Chromium with one tab.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	errors []string
}

func newBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	require.NoError(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 700),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopProgram := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopProgram)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b, messages := &browser{t: t, ctx: ctx}, chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Type == "error" {
				b.mu.Lock()
				b.errors = append(b.errors, message.String())
				b.mu.Unlock()
			}
		}
	}()
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// eval returns an expression's value as text. In it, $ is querySelector and $$ lists all matches.
func (b *browser) eval(expression string) string {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(
		"(($, $$) => String(%s))(s => document.querySelector(s), s => [...document.querySelectorAll(s)])", expression)))
	if err != nil {
		return "error: " + err.Error() // The page may be loading.
	}
	return value
}

func (b *browser) await(expression, part string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) { assert.Contains(t, b.eval(expression), part) }, time.Minute, harness.Poll, expression)
}

func (b *browser) awaitText(selector, part string) {
	b.t.Helper()
	b.await(fmt.Sprintf("$(%q).textContent", selector), part)
}

// slash presses "/". Chromedp would type the character even where the page has taken the key, which no keyboard does.
func (b *browser) slash() {
	b.t.Helper()
	b.do(chromedp.KeyEvent("/", func(key *input.DispatchKeyEventParams) {
		if key.Type == kb.KeyChar {
			key.Type = kb.KeyUp
		}
	}))
}

// tabTo presses Tab until an element has the focus.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for presses := 0; b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) != "true"; presses++ {
		require.Less(b.t, presses, 30, "Tab does not reach %s", selector)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
}

// checkPage fails if users' text became an element, or a narrow window scrolls sideways.
func (b *browser) checkPage() {
	b.t.Helper()
	assert.Equal(b.t, "0", b.eval("$$('main :is(img, b, script)').length"))
	b.do(chromedp.EmulateViewport(360, 700))
	b.await("$('.chart svg').viewBox.baseVal.width < 360", "true")
	assert.Equal(b.t, "true", b.eval("document.documentElement.scrollWidth <= document.documentElement.clientWidth"))
	b.do(chromedp.EmulateViewport(1280, 700))
}

func openDashboard(t *testing.T, c *harness.Cloud) (*harness.Process, *browser) {
	server := c.Command(harness.Binary("mayfly"), "dashboard")
	server.Stdout = nil
	printed, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	address, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)

	b := newBrowser(t)
	b.do(chromedp.Navigate(strings.TrimSpace(address)))
	return server, b
}

const markupJob = `name: "<img src=x onerror=console.error(1)> \u202e\e[31m"
labels: {client: "<b>acme</b>", note: "\"><script>console.error(2)</script>"}
gpu: H100:1
run: |
  printf '<b>attempt %s</b> \033[31mred\033[0m\n10%%\r100%%\n' "$MAYFLY_ATTEMPT"
  if [ "$MAYFLY_ATTEMPT" = 1 ]; then
    mkdir "$MAYFLY_CHECKPOINT_DIR/step-1" && touch "$MAYFLY_CHECKPOINT_DIR"/step-1/{weights,.mayfly-commit}
    sleep 600
  fi
  until [ -e "$HOST/finish" ]; do sleep 0.1; done
  seq 5000
`

func TestTheDashboardFollowsAJobThroughAPreemption(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	server, b := openDashboard(t, c)
	b.awaitText("#billing", "Nothing is billing")
	b.awaitText("#jobs", "No jobs yet")

	c.Submit("train", markupJob)
	c.Submit("other", "gpu: none\nrun: exit 3")
	b.awaitText("#job-other", "failed")
	b.awaitText("#job-train", "<img src=x onerror=console.error(1)> \ufffd\ufffd[31m")
	rate := c.Await("train", "has saved", func(s harness.Status) bool { return s.Checkpoint.Path != "" }).Attempts[0].USDPerHour
	b.awaitText("#rate", fmt.Sprintf("$%.2f an hour", rate))

	b.awaitText("#billing .use", "%")

	const listed = "'[' + $$('#job-table a').map(a => a.textContent) + ']'"
	b.tabTo("#states input")
	b.do(chromedp.KeyEvent(strings.Repeat(kb.ArrowRight, 3)))
	b.await(listed, "[other]")
	b.do(chromedp.KeyEvent(strings.Repeat(kb.ArrowLeft, 3)))
	b.slash()
	b.do(chromedp.KeyEvent("nothing"))
	b.awaitText("#no-match", "No job matches")
	b.tabTo("#no-match a")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.await(listed, "[train,other]")
	b.do(chromedp.KeyEvent("acme"))
	b.await(listed, "[train]")
	assert.Equal(t, "acme", b.eval("document.activeElement.value"), "typing goes on through updates")
	b.tabTo("#days")
	b.do(chromedp.KeyEvent(kb.ArrowUp))
	b.awaitText("#payers", "<b>acme</b>")
	b.checkPage()

	b.slash()
	b.tabTo("#job-train a")
	b.do(chromedp.KeyEvent(kb.Enter))
	const lines = "$$('#log div').map(line => line.textContent).join('|')"
	b.await(lines, "Attempt 1|<b>attempt 1</b> red|100%")
	b.await("$$('.chart path.checkpoint').length", "1")

	b.tabTo("#checkpoints summary")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.eval("getSelection().selectAllChildren($('#message'))")
	const place = "[document.activeElement.localName, $('#checkpoints').open, getSelection()]"
	before := b.eval(place)
	require.Regexp(t, "^summary,true,.", before)
	c.Do("local", "preempt", "train", "--notice", "0s")
	b.await(lines, "100%|Attempt 2|<b>attempt 2</b> red")
	b.await("$$('#attempts .state').map(state => state.textContent)", "preempted,running")
	b.awaitText("#attempts", "step-1")
	assert.Equal(t, "1", b.eval("$$('.chart path.preemption').length"))
	assert.Equal(t, before, b.eval(place))
	b.awaitText("#gpus", "Attempt 2")
	b.await("$$('#usage figcaption').map(title => title.textContent)", "Busy,Memory,Power,Temperature")
	b.checkPage()

	c.Do("local", "gpu", "train", "xid=48")
	c.Write("finish", "")
	b.awaitText("#state", "succeeded")
	b.awaitText("#gpu-warnings", "Xid 48")
	b.await(lines, "|4999|5000")
	assert.Equal(t, "2000", b.eval("$$('#log div').length"))
	b.tabTo(".trail a")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.awaitText("#billing", "Nothing is billing")
	b.awaitText("#pulse", "Live") // The scripts have loaded, and no longer need the server.

	b.mu.Lock()
	assert.Empty(t, b.errors, "the console's errors")
	b.mu.Unlock()
	require.NoError(t, server.Process.Signal(os.Interrupt))
	server.Expect(0)
	b.awaitText("#pulse", "Out of date")
}

func TestTheDashboardIsNotLiveOverOldData(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	server, b := openDashboard(t, c)
	const pulseAndComfort = "[$('#pulse').textContent, $('#billing').innerText.includes('Nothing is billing')]"
	b.await(pulseAndComfort, "Live,true")

	// No answer comes to say so, as over a tunnel that has stalled.
	require.NoError(t, server.Process.Signal(syscall.SIGSTOP))
	b.await(pulseAndComfort, "Updating…,false")
	require.NoError(t, server.Process.Signal(syscall.SIGCONT))
	b.await(pulseAndComfort, "Live,true")

	b.do(chromedp.EmulateViewport(360, 400))
	c.Do("local", "down")
	b.await(pulseAndComfort, "Out of date,false")
	b.await("(scrollTo(0, 1e6), scrollY > 300 && $('#trouble').contains(document.elementFromPoint(20, $('#top').offsetHeight - 10)))", "true")
	c.Do("local", "up")
	b.await(pulseAndComfort, "Live,true")
}
