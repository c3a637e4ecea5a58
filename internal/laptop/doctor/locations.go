package doctor

import (
	"slices"
	"strings"
)

const resourceLocations = "gcp.resourceLocations"

// schedulerNeighbours hold the scheduler's job for a first region that lacks Cloud Scheduler, as in the module.
var schedulerNeighbours = map[string]string{"us-east5": "us-east4"}

// multiRegions are by the start of a region's name. Other continents have none.
var multiRegions = map[string]string{"us": "us", "europe": "eu", "asia": "asia"}

// locationConstraints lists the places where a deployment has something.
func (e *exam) locationConstraints() []constraint {
	if len(e.Regions) == 0 {
		return nil
	}
	home := e.Regions[0]
	all := []constraint{{resourceLocations, e.Regions, "the deployment needs that"}}
	if neighbour, needed := schedulerNeighbours[home]; needed && !slices.Contains(e.Regions, neighbour) {
		why := "the sweep's schedule is kept there, as " + home + " has no Cloud Scheduler"
		all = append(all, constraint{resourceLocations, []string{neighbour}, why})
	}
	return all
}

// buildLocation is a constraint that Google advises for the functions' build, which may or may not fail without it.
func (e *exam) buildLocation() (constraint, bool) {
	if len(e.Regions) == 0 {
		return constraint{}, false
	}
	continent, _, _ := strings.Cut(e.Regions[0], "-")
	multiRegion, exists := multiRegions[continent]
	return constraint{resourceLocations, []string{multiRegion}, "the functions' build may need that multi-region"}, exists
}
