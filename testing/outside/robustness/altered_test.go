package robustness

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/tests/v3/robustness/model"
	"go.etcd.io/etcd/tests/v3/robustness/report"
	"go.etcd.io/etcd/tests/v3/robustness/traffic"
)

// Each of the checker's three parts must object to one wrong answer in a history that it has accepted.
func TestAnAlteredAnswerIsCaught(t *testing.T) {
	reports := record(t, traffic.Kubernetes, pause(follower))
	for objection, answer := range map[string]*model.ValueOrHash{
		"linearization: Failure": valueRead(t, reports, false),
		"serializable: Failure":  valueRead(t, reports, true),
		"watch: Failure":         valueReplaced(t, reports),
	} {
		require.NoError(t, judge(t, reports))
		original := *answer
		*answer = model.ToValueOrHash("altered")
		require.ErrorContains(t, judge(t, reports), objection)
		*answer = original
	}
}

func valueRead(t *testing.T, reports []report.ClientReport, ofThePast bool) *model.ValueOrHash {
	for request, response := range calls(reports) {
		if response.Range == nil || len(response.Range.KVs) == 0 {
			continue
		}
		if at := request.Range.Revision; ofThePast && 0 < at && at < response.Revision || !ofThePast && at == 0 {
			return &response.Range.KVs[0].Value
		}
	}
	t.Fatal("the history has no such read")
	return nil
}

func valueReplaced(t *testing.T, reports []report.ClientReport) *model.ValueOrHash {
	for response := range watchResponses(reports) {
		if len(response.Events) > 0 && response.Events[0].PrevValue != nil {
			return &response.Events[0].PrevValue.Value
		}
	}
	t.Fatal("the history has no event with a previous value")
	return nil
}
