package store

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// mostLessons is two pages of a listing. Stockouts, which expire soonest, come first.
const mostLessons = 1000

// ReadLessons returns those that still count, and never nil.
func ReadLessons(ctx context.Context, control Objects, now time.Time) ([]placement.Lesson, error) {
	lessons := []placement.Lesson{}
	for object, err := range control.List(ctx, protocol.LessonPrefix, protocol.LessonsFrom(now)) {
		if err != nil || len(lessons) == mostLessons {
			return lessons, err
		}
		if lesson, ok := protocol.ParseLesson(object.Name); ok {
			lessons = append(lessons, lesson)
		}
	}
	return lessons, nil
}
