package deploy

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/laptop/badinput"
)

var errInUse = errors.New("the deployment is in use")

func idle() error  { return nil }
func inUse() error { return errInUse }

func given(t *testing.T, regions []string, assignments ...string) Variables {
	variables, err := ParseVariables(regions, assignments)
	require.NoError(t, err)
	return variables
}

func TestARegionIsDroppedOnlyFromAnIdleDeployment(t *testing.T) {
	saved, fewer := given(t, []string{"us-central1", "us-east4"}), given(t, []string{"us-central1", "europe-west4"})
	_, err := nextSettings(saved, fewer, inUse)
	require.ErrorIs(t, err, errInUse)
	require.ErrorContains(t, err, "leaves out us-east4")

	next, err := nextSettings(saved, fewer, idle)
	require.NoError(t, err)
	assert.Equal(t, []string{"us-central1", "europe-west4"}, next.Regions())
}

func TestRegionsAreAddedAndReorderedWhileJobsRun(t *testing.T) {
	more := []string{"us-central1", "europe-west4", "us-east4"}
	next, err := nextSettings(given(t, []string{"us-central1", "us-east4"}), given(t, more), inUse)
	require.NoError(t, err)
	assert.Equal(t, more, next.Regions())
}

func TestTheBucketsRegionIsNamedAtFirstAndNeverChanges(t *testing.T) {
	_, err := nextSettings(Variables{}, Variables{}, idle)
	require.ErrorContains(t, err, "a first deploy needs --region")

	_, err = nextSettings(given(t, []string{"us-central1", "us-east4"}), given(t, []string{"us-east4", "us-central1"}), idle)
	require.ErrorContains(t, err, "must stay us-central1")
	assert.True(t, badinput.Is(err))
}

func TestAVariableKeepsItsValueUntilItIsGivenAnotherOrNull(t *testing.T) {
	home := []string{"us-central1"}
	saved := given(t, home, "kept=1", "changed=old", "reset=true")
	next, err := nextSettings(saved, given(t, nil, "changed=new", "reset=null"), inUse)
	require.NoError(t, err)
	assert.Equal(t, given(t, home, "kept=1", "changed=new"), next)
}
