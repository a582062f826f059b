package robustness

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/tests/v3/robustness/client"
	"go.etcd.io/etcd/tests/v3/robustness/model"
	"go.etcd.io/etcd/tests/v3/robustness/report"
	"go.etcd.io/etcd/tests/v3/robustness/traffic"
)

// etcd's checker learns which writes took effect from etcd's log files, and without that list checks no watch and no
// read of the past. Here the list is made from the answers, and from a watcher where a client got none.

// witness sees every revision. Its watches are short, so that it does not stay with a member that is harmed.
func witness(ctx context.Context, watcher *client.RecordingClient, witnessed *atomic.Int64) {
	for ctx.Err() == nil {
		watching, cancel := context.WithTimeout(ctx, traffic.WatchTimeout)
		for response := range watcher.Watch(watching, "", witnessed.Load()+1, true, false, false) {
			for _, event := range response.Events {
				witnessed.Store(event.Kv.ModRevision)
			}
		}
		cancel()
	}
}

// compact stands in for the traffic's own compactor, which could take a revision before anyone has seen it.
func compact(ctx context.Context, compactor *client.RecordingClient, witnessed *atomic.Int64, finished <-chan struct{}) {
	for asked := int64(1); ; {
		revision := witnessed.Load()
		select {
		case <-finished:
			return
		case <-time.After(traffic.CompactionDefault.Period):
		}
		if revision > asked {
			asked = revision
			call, cancel := context.WithTimeout(ctx, traffic.RequestTimeout)
			compactor.Compact(call, revision)
			cancel()
		}
	}
}

// effectiveWrites has the request that made each revision, in order. In this traffic each changes one key.
func effectiveWrites(reports []report.ClientReport) ([]model.EtcdRequest, error) {
	byRevision, last := map[int64]model.EtcdRequest{}, int64(0)
	var unanswered []model.EtcdRequest
	for request, response := range calls(reports) {
		switch {
		case request.Type != model.Txn || request.IsRead():
		case response.Error != "":
			unanswered = append(unanswered, request)
		case !response.Txn.Failure:
			byRevision[response.Revision] = request
			last = max(last, response.Revision)
		}
	}
	events := map[int64]model.Event{}
	for response := range watchResponses(reports) {
		for _, event := range response.Events {
			events[event.Revision] = event.Event
		}
	}

	var writes []model.EtcdRequest
	modified := map[string]int64{}
	for revision := int64(2); revision <= last; revision++ {
		write, isAnswered := byRevision[revision]
		if !isAnswered {
			event := events[revision]
			index := slices.IndexFunc(unanswered, func(request model.EtcdRequest) bool {
				return change(request) == event && request.Txn.Conditions[0].ExpectedRevision == modified[event.Key]
			})
			if index < 0 {
				return nil, fmt.Errorf("no request accounts for revision %d: %+v", revision, event)
			}
			write = unanswered[index]
		}
		writes = append(writes, write)
		if event := change(write); event.Type == model.PutOperation {
			modified[event.Key] = revision
		} else {
			delete(modified, event.Key)
		}
	}
	return writes, nil
}

func change(write model.EtcdRequest) model.Event {
	operation := write.Txn.OperationsOnSuccess[0]
	if operation.Type == model.DeleteOperation {
		return model.Event{Type: operation.Type, Key: operation.Delete.Key}
	}
	return model.Event{Type: operation.Type, Key: operation.Put.Key, Value: operation.Put.Value}
}
