<?xml version="1.0" encoding="UTF-8"?>
<mteval>
<refset setid="sample">
<doc docid="1" genre="lectures">
<seg id="1"> Ten years ago, I set up my first beehive on the roof. </seg>
<seg id="2"> They almost didn't make it through the first winter. </seg>
<seg id="3"> So I began to record the temperature of the hive every day. </seg>
</doc>
<doc docid="2" genre="lectures">
<seg id="1"> Today I want to talk about the things that are not on the map. </seg>
<seg id="2"> Take the shortcut that the neighbours use, for example. </seg>
</doc>
</refset>
</mteval>
