package market

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// lessonPatience is short, as lessons only order the offers and must not hold a job up.
const lessonPatience = 3 * time.Second

// Lessons returns those that still count. A failure is only logged.
func (k Keeper) Lessons(ctx context.Context) []placement.Lesson {
	ctx, cancel := context.WithTimeout(ctx, lessonPatience)
	defer cancel()
	lessons, err := store.ReadLessons(ctx, k.Control, k.Now())
	if err != nil {
		k.Log.Warn("read failed", "error", err)
	}
	return lessons
}

// Teach stores lessons for other jobs. A failure is only logged.
func (k Keeper) Teach(ctx context.Context, lessons []placement.Lesson) {
	for _, lesson := range lessons {
		ctx, cancel := context.WithTimeout(ctx, lessonPatience)
		if err := store.Touch(ctx, k.Control, protocol.LessonName(lesson)); err != nil {
			k.Log.Warn("lesson not stored", "error", err)
		}
		cancel()
	}
}
