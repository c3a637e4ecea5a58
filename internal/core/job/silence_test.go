package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/spec"
)

// sweeps looks at the job once a minute.
func (s *story) sweeps(minutes int) *story {
	for range minutes {
		s.after(time.Minute)
	}
	return s
}

func TestAnOutageIsNotSilence(t *testing.T) {
	s := newStory(t, spec.Job{}).report(1, running)
	// Storage comes back for a moment, again and again, and many handlers look at once.
	for range 6 {
		s.after(20 * time.Minute).expect(Running)
		for range 10 {
			s.after(5 * time.Second).expect(Running)
		}
	}
	s.report(1, running).sweeps(10).expect(Running)
	assert.Equal(t, []Outcome{""}, s.outcomes())
}

func TestAnAgentThatStaysSilentAfterAnOutageIsGivenUp(t *testing.T) {
	s := newStory(t, spec.Job{}).report(1, running).after(time.Hour)
	s.sweeps(2).expect(Running).sweeps(1).expect(Running, act(ActDeleteVM, 1))
}

func TestAnOutageIsNotAFailedBoot(t *testing.T) {
	s := newStory(t, spec.Job{}).see(1, Sighting{VM: VM{State: VMRunning, Sequence: 9}, Agent: &Agent{}})
	s.after(20 * time.Minute).expect(Provisioning).sweeps(1).expect(Provisioning)
	s.report(1, running).expect(Running)
}

func TestAFailedReadStartsTheCountOfSilenceAgain(t *testing.T) {
	s := newStory(t, spec.Job{}).report(1, running).sweeps(9)
	readable := s.world[LaunchID{Launch: 1}]
	s.see(1, Sighting{VM: readable.VM}).sweeps(3)
	s.see(1, readable).expect(Running)
}
