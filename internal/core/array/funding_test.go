package array

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

var (
	began      = time.Date(2026, 12, 1, 10, 0, 0, 0, time.UTC)
	eightH100s = spec.GPUs{{Model: "H100", Count: 8}}
)

func hours(n float64) spec.Duration { return spec.Duration(n * float64(time.Hour)) }

func testPolicy() job.Policy { return job.DefaultPolicy(placement.NewMarket("us-west1", "us-east5")) }

// story is an array after its first decision.
type story struct {
	Decision
	t      *testing.T
	policy job.Policy
}

func newStory(t *testing.T, keys spec.Job) *story {
	keys.ID = "job"
	s := &story{t: t, policy: testPolicy(), Decision: Decision{Record: NewRecord(protocol.NewSubmission(keys, began))}}
	return s.decide(Sighting{})
}

func (s *story) decide(seen Sighting) *story {
	s.Decision = Decide(s.Record, Observation{Sighting: seen}, began, s.policy)
	return s
}

// sweepWith is eight tasks, with a budget of some hours of their best offer.
func sweepWith(t *testing.T, budgetHours float64, keys spec.Job) (s *story, usdPerHour float64) {
	keys.GPU, keys.Count, keys.Regions = eightH100s, 8, []string{"us-west1"}
	unbudgeted := newStory(t, keys)
	best, _ := unbudgeted.Record.bestOffer(Shape{Slots: 1, GPU: eightH100s}, unbudgeted.policy.Market)
	keys.Budget = spec.USD(budgetHours * best.USDPerHour)
	return newStory(t, keys), best.USDPerHour
}

// timed is a number of tasks that each took some hours.
func timed(count int, each float64) protocol.TaskTimes {
	return protocol.TaskTimes{Count: count, Total: hours(float64(count) * each), Longest: hours(each)}
}

// laneEnds has the array find its first lane released for want of money, after it has spent some.
func (s *story) laneEnds(spent float64, told protocol.LaneTasks, inHand ...protocol.InHand) {
	lane := &s.Record.Lanes[0]
	lane.State, lane.Reason, lane.Released, lane.MostUSD, lane.Tasks = job.Failed, job.ReasonBudget, true, spent, told
	s.decide(Sighting{InHand: append([]protocol.InHand{}, inHand...)})
	require.GreaterOrEqual(s.t, s.Record.freeMoney(), -1e-6)
}

func TestABudgetOpensOnlyTheLanesThatFinishTheMostTasks(t *testing.T) {
	// With the margin a task takes 11 hours, and a start 16 minutes. So 56 hours are five tasks and three starts.
	for budgetHours, lanes := range map[float64]int{5: 1, 12: 1, 56: 3, 80: 7, 91: 8, 1000: 8} {
		s, _ := sweepWith(t, budgetHours, spec.Job{Work: hours(10)})
		assert.Len(t, s.Record.Lanes, lanes, "%v hours", budgetHours)
		assert.InDelta(t, 0, s.Record.freeMoney(), 1e-6)
	}
}

func TestTheLeastBillIsNotCountedOnTopOfATask(t *testing.T) {
	s, _ := sweepWith(t, 1, spec.Job{Work: spec.Duration(100 * time.Second)})
	s.policy.Market.Timing = placement.Timing{Restart: 2 * time.Second, Save: 10 * time.Second, Overrun: 4 * time.Second}
	s.Record.Children, s.Record.Job.Budget = Children{}, s.Record.Job.Budget*570/3600
	assert.Len(t, s.decide(Sighting{}).Record.Lanes, 1, "it finishes five, and two lanes four")
}

func TestWithoutAnEstimateAnArrayStartsFewAndLearns(t *testing.T) {
	s, price := sweepWith(t, 50, spec.Job{})
	require.Len(t, s.Record.Lanes, 2, "each can run for a whole timeout")
	assert.True(t, s.Record.LaneSubmission(0).Lane.Trial)

	s.laneEnds(1.2*price, protocol.LaneTasks{Begun: 2, Times: timed(3, 1)})
	later := s.Record.Lanes[2:]
	require.Len(t, later, 6, "one for each task that is not begun")
	assert.Equal(t, "job.lane0.r2", later[0].ID)
	submitted := s.Record.LaneSubmission(7).Lane
	assert.Equal(t, protocol.Lane{Array: "job", Number: 6, Lanes: 7, Slots: 1, GPU: eightH100s, Timeout: hours(24), TaskTime: hours(1)}, *submitted)
}

func TestQuickTasksAreNotTheMeasureOfAll(t *testing.T) {
	for name, c := range map[string]struct {
		work  spec.Duration
		times protocol.TaskTimes
	}{
		"one":                {times: timed(1, 0.5)},
		"many that are idle": {times: timed(20, 0.001)},
		"against work":       {work: hours(10), times: timed(20, 0.5)},
	} {
		s, price := sweepWith(t, 20, spec.Job{Work: c.work})
		s.laneEnds(price, protocol.LaneTasks{Begun: 1, Times: c.times})
		assert.Len(t, s.Record.Lanes[1:], 1, name)
	}
}

func TestTheLastOfTheMoneyIsNotHeldToWork(t *testing.T) {
	s, price := sweepWith(t, 5, spec.Job{Work: hours(10)})
	s.laneEnds(price, protocol.LaneTasks{Begun: 1, Times: timed(1, 0.5)})
	assert.Equal(t, hours(0.5), s.Record.LaneSubmission(1).Lane.TaskTime)
}

func TestWhatCannotFinishATaskIsNotSpent(t *testing.T) {
	s, price := sweepWith(t, 19, spec.Job{Work: hours(10)})
	s.laneEnds(10.2*price, protocol.LaneTasks{Begun: 1, Times: timed(1, 10)})
	assert.True(t, s.Record.Closing)

	s, price = sweepWith(t, 19, spec.Job{Work: hours(10)})
	s.laneEnds(12*price, protocol.LaneTasks{Begun: 2, Times: timed(1, 10)}, protocol.InHand{Task: 1})
	assert.Len(t, s.Record.Lanes, 2, "a task that was begun may need less")
}

func TestAShortBudgetIsNotSpreadOverASharedVM(t *testing.T) {
	small := spec.Job{GPU: spec.GPUs{{Model: "H100", Count: 1}}, Count: 8, Work: hours(10), Budget: 200}
	for _, lane := range newStory(t, small).Record.Lanes {
		assert.Equal(t, 1, lane.Slots)
	}
}
