//! etcd's command line, as quorate takes it.
