package records

import (
	"encoding/json"
	"fmt"

	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Up to version 4 there was one type of record, which did not say its kind.

// oldFields are those of such a record that have no place in today's.
type oldFields struct {
	Launches []struct {
		ForMove   bool `json:"for_move"`
		Scout     bool `json:"scout"`
		FirstLook bool `json:"first_look"`
	} `json:"launches"`
}

// migrate is given the record as far as today's job.Record understands it.
func migrate(record *job.Record, data []byte) (Record, error) {
	record.Version = protocol.RecordVersion
	for i := range record.Attempts {
		record.Attempts[i].Report.Migrate()
	}
	switch {
	case record.Lane != nil:
		record.Kind, record.WorksFor = protocol.KindLane, record.Lane.Array
	case record.Job.Tasks() > 0:
		return migrateArray(data)
	case record.Task.Count > 0 && record.Retry.Of == "":
		return migrateTask(record)
	default:
		record.Kind = protocol.KindJob
	}
	return record, migrateLaunches(record, data)
}

func migrateLaunches(record *job.Record, data []byte) error {
	var old oldFields
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	for i, was := range old.Launches {
		l := &record.Launches[i]
		l.Name = record.Node(l.ID()).VMName("").Short()
		switch {
		case was.FirstLook:
			l.Purpose = job.ToProbeFirst
		case was.Scout:
			l.Purpose = job.ToProbe
		case was.ForMove:
			l.Purpose = job.ToMove
		}
	}
	return nil
}

func migrateArray(data []byte) (Record, error) {
	record, err := decodeAs[array.Record](data)
	record.Version, record.Kind = protocol.RecordVersion, protocol.KindArray
	// A retry showed that it continued only by the tasks that it left out.
	continues := record.Retry.Only.Len(record.Job.Tasks()) < record.Job.Tasks() && record.HasInputs()
	record.ChildrenBegun = len(record.Lanes) > 0 || continues
	return record, err
}

// migrateTask takes the offers from the launches that stood for the task's attempts.
func migrateTask(record *job.Record) (Record, error) {
	task := &array.Task{Base: record.Base}
	task.Kind = protocol.KindTask
	for i, a := range task.Attempts {
		launch := record.Launch(a.Launch)
		if launch == nil {
			return nil, fmt.Errorf("attempt %d has no launch", a.Number)
		}
		task.Offers, task.Attempts[i].Launch = append(task.Offers, launch.Offer), 0
	}
	return task, nil
}
