"""One machine's monitor: optional training, then scoring until it is stopped or the input ends."""

import logging
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

from oddhum.audio.options import ReadOptions
from oddhum.features.extractor import FeatureExtractor
from oddhum.model.model import Model
from oddhum.monitor.bus import EventBus
from oddhum.monitor.config import (
    DirectoryConfig,
    MicrophoneConfig,
    MonitorConfig,
    StdinConfig,
    UrlConfig,
)
from oddhum.monitor.events import StopEvent
from oddhum.monitor.model_loader import ModelLoader
from oddhum.monitor.pipeline import MonitorPipeline
from oddhum.monitor.recorder import ClipRecorder
from oddhum.monitor.sources.directory import DirectorySource
from oddhum.monitor.sources.microphone import MicrophoneCapture
from oddhum.monitor.sources.processed_files import ProcessedFileLog, TextFileLog, TransactionalLog
from oddhum.monitor.sources.protocol import LiveSource, WindowStream
from oddhum.monitor.sources.stdin import StdinCapture
from oddhum.monitor.sources.stream import StreamSource
from oddhum.monitor.training import LiveTrainer, publish_progress
from oddhum.scoring.results import Verdict
from oddhum.support.errors import InputError
lazy from oddhum.monitor.sources.url import UrlCapture

type _Steps[T] = Generator[bool, None, T]
"""Yields True where the session may stop, and False before the source has marked a file."""

_logger = logging.getLogger(__name__)


@dataclass
class Session:
    """Created by `create_session`. `model` is the one in use, or None until it is fitted."""

    config: MonitorConfig
    model: Model | None
    model_loader: ModelLoader
    source: LiveSource
    event_bus: EventBus
    stop_event: threading.Event
    processed_files: TransactionalLog
    recorder: ClipRecorder
    save_model: Callable[[Model, Path], None]

    def run(self) -> None:
        """Monitor until `stop_event` is set or the input ends. A `stop` event always follows."""
        for _ in self.iterate_steps():
            pass

    def iterate_steps(self) -> Generator[None]:
        """`run`, yielding after each delivery of events. Closing the generator stops it."""
        self.recorder.create_directories()
        message, cause = "stopped", None
        try:
            with closing(self.source), closing(self._monitor_source()) as steps:
                for can_stop in steps:
                    self.event_bus.deliver()
                    yield
                    if can_stop and self.stop_event.is_set():
                        return
            message = "the input has ended"
        except Exception as error:
            message, cause = "stopped by an error", str(error)
            raise
        finally:
            self.event_bus.publish(StopEvent(error=cause, message=message))
            self.event_bus.deliver()

    def _monitor_source(self) -> _Steps[None]:
        if self.model:
            stream = self._open_stream(self.model.extractor)
        else:
            extractor = yield from self._wait_for_extractor()
            stream = self._open_stream(extractor)
            self.model = yield from self._train_model(stream, extractor)
        while new_model := (yield from self._score_stream(stream, self.model)):
            if new_model.extractor != self.model.extractor:
                stream = self._open_stream(new_model.extractor)
                self.recorder.clear_buffer()
            self.model = new_model

    def _open_stream(self, extractor: FeatureExtractor) -> WindowStream:
        options = extractor.read_options
        options = replace(options, sample_rate=self.config.sample_rate or options.sample_rate)
        return self.source.iterate_windows(replace(extractor, read_options=options))

    def _score_stream(self, stream: WindowStream, model: Model) -> _Steps[Model | None]:
        """Score until the input ends, or return a new version of the model file."""
        pipeline = MonitorPipeline(
            model, self.event_bus, self.recorder, self.config.max_stop_seconds
        )
        yield False
        for item in stream:
            yield True
            if item:
                pipeline.process_window(item)
                yield False
            elif new_model := self.model_loader.load_changed_model():
                return new_model
        return None

    def _wait_for_extractor(self) -> _Steps[FeatureExtractor]:
        config = self.config
        # An unwritable path must fail now, not after an hour of recording.
        config.model_path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=config.model_path.parent).close()
        publish_progress(self.event_bus, 0, config.learn_seconds or 0)
        options, extractor = ReadOptions(config.channel, config.sample_rate), None
        while not extractor:
            yield True
            extractor = self.source.infer_extractor(options, config.window_seconds)
        return extractor

    def _train_model(self, stream: WindowStream, extractor: FeatureExtractor) -> _Steps[Model]:
        path, seconds = self.config.model_path, self.config.learn_seconds or 0
        trainer = LiveTrainer(extractor, seconds, self.event_bus, self.recorder)
        self.processed_files.begin_transaction()
        for item in stream:
            if item:
                trainer.add_window(item)
            yield True
            if trainer.is_complete:
                break
        model = trainer.fit_model()
        if path.exists():
            raise InputError(f"{path} appeared while learning, and was kept")
        self.save_model(model, path)
        self.processed_files.commit_transaction()
        return self.model_loader.load_model()


def create_session(
    config: MonitorConfig,
    event_bus: EventBus,
    stop_event: threading.Event,
    *,
    save_model: Callable[[Model, Path], None] = Model.save,
    processed_files: ProcessedFileLog | None = None,
    open_alarm: Verdict | None = None,
    source: LiveSource | None = None,
) -> Session:
    """Assemble a monitor.

    Args:
        stop_event: Ends `Session.run` when set. It is polled, so a signal handler may set it.
        save_model: Saves a model that the session has fitted.
        processed_files: Replaces `judged.txt` in the state directory.
        open_alarm: The kind of an alarm that is already raised, and so gets no `alarm` event. An
            alarm in `event_bus.state` also stays raised.
        source: Replaces `config.source`.

    Raises:
        InputError: The model or the directory cannot be opened.
    """
    needs_training = config.learn_seconds is not None and not config.model_path.exists()
    if config.learn_seconds is not None and not needs_training:
        _logger.info("%s exists, so it is used. Delete it to learn again.", config.model_path)
    model_loader = ModelLoader(config.model_path, event_bus)
    model = None if needs_training else model_loader.load_model()
    if open_alarm:
        event_bus.restore_alarm(open_alarm)
    if processed_files is None:
        processed_files = TextFileLog(config.state_directory / "judged.txt", event_bus)
    log, recorder = TransactionalLog(processed_files), ClipRecorder(config, event_bus)
    source = source or _create_source(config, log, recorder.directories, event_bus)
    return Session(
        config, model, model_loader, source, event_bus, stop_event, log, recorder, save_model
    )


def _create_source(
    config: MonitorConfig, log: ProcessedFileLog, outputs: Sequence[Path], event_bus: EventBus
) -> LiveSource:
    match config.source:
        case DirectoryConfig(path):
            return DirectorySource(path, log, event_bus, output_directories=outputs)
        case MicrophoneConfig(device):
            return StreamSource(MicrophoneCapture(device, config.sample_rate), event_bus)
        case StdinConfig(file_descriptor):
            return StreamSource(StdinCapture(file_descriptor, config.sample_rate), event_bus)
        case UrlConfig():
            return StreamSource(UrlCapture(config.source), event_bus)
