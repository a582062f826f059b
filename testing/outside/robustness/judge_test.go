package robustness

import (
	"fmt"
	"iter"
	"testing"
	"time"

	"go.etcd.io/etcd/tests/v3/robustness/model"
	"go.etcd.io/etcd/tests/v3/robustness/report"
	"go.etcd.io/etcd/tests/v3/robustness/validate"
	"go.uber.org/zap/zaptest"
)

// judge hands a history to etcd's checker.
func judge(t *testing.T, reports []report.ClientReport) error {
	writes, err := effectiveWrites(reports)
	if err != nil {
		return err
	}
	config := validate.Config{ExpectRevisionUnique: true}
	result := validate.ValidateAndReturnVisualize(zaptest.NewLogger(t), config, reports, writes, 2*time.Minute)
	if err := result.Error(); err != nil {
		return err
	}
	// A part that was left out is no error to the checker.
	for _, part := range []validate.Result{result.Linearization.Result, result.Watch, result.Serializable} {
		if part.Status != validate.Success {
			return fmt.Errorf("not all was checked: %q", part)
		}
	}
	return nil
}

func summary(reports []report.ClientReport) string {
	var answered, unanswered, events int
	for _, response := range calls(reports) {
		if response.Error == "" {
			answered++
		} else {
			unanswered++
		}
	}
	for response := range watchResponses(reports) {
		events += len(response.Events)
	}
	return fmt.Sprintf("%d answers, %d failed calls, %d events", answered, unanswered, events)
}

func calls(reports []report.ClientReport) iter.Seq2[model.EtcdRequest, model.MaybeEtcdResponse] {
	return func(yield func(model.EtcdRequest, model.MaybeEtcdResponse) bool) {
		for _, client := range reports {
			for _, call := range client.KeyValue {
				if !yield(call.Input.(model.EtcdRequest), call.Output.(model.MaybeEtcdResponse)) {
					return
				}
			}
		}
	}
}

func watchResponses(reports []report.ClientReport) iter.Seq[*model.WatchResponse] {
	return func(yield func(*model.WatchResponse) bool) {
		for _, client := range reports {
			for _, watch := range client.Watch {
				for i := range watch.Responses {
					if !yield(&watch.Responses[i]) {
						return
					}
				}
			}
		}
	}
}
