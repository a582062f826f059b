module quorate/testing/buckets

go 1.24
